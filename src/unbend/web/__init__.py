"""The local page and its HTTP API: a front end to the pipeline that keeps all data in memory."""
