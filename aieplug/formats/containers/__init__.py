"""What holds a design. From the outside in: `xclbin`, `pdi`, `cdo`; or else `control_elf`.

`built` and `versal` read the metadata of our own designs and of Versal's. `launch` has what a
kernel's arguments mean to the firmware.
"""
