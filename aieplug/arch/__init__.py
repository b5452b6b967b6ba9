"""What the hardware is: devices, register maps and instruction sets."""
