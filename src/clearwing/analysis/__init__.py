"""Facts about graphs: who uses what, which indices can meet, and which refs can share memory."""
