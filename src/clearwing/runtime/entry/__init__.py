"""Makes a warm call one native call: guards, frame, compiled code and result, with no Python in between."""
