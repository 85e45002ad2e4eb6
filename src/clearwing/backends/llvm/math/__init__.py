"""The formula of each elementwise primitive, written once for every dtype, lane count and target.

A formula is total: masked-off lanes hold anything, so no input traps or gives poison. The result in
a lane depends on that lane alone.
"""
