"""Run AMD AI Engine designs on a board or on the simulator."""
