"""Instruction streams. `instructions` tells a `transaction` from a `sequence`; both are `commands`.

`buffers` finds how a stream uses its arrays. `parameters` patches values into it, at the places
that `riallto` reads from an application's JSON.
"""
