"""All of the array but the cores' instructions.

`controller` has the `machine` follow a `script` of commands. The machine drives the compiled
`engine`, which comes back to Python only to have a part of the `array` made, for `routing`, for the
`effects` of rare registers, and to translate. `metering` adds profiles and traces, and `diagnosis`
says what went wrong. `timing` holds the cycles and depths that they all use.
"""
