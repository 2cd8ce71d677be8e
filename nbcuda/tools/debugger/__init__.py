"""The debugger records one block once, and answers every question from that log.

It runs a build that keeps each variable in memory, and logs every load and store of the block. The
value of a variable at any time is then the last store to its address, so going back costs nothing.

    int i = threadIdx.x;   // The log gets: line 1 begins; each thread stores to its `i`.
    s[i] = x[i];           // Line 2 begins; loads of `i`, `x` and `x[i]`; a store to `s[i]`.

    recording.py       the tool, and the `Recording` that the user gets
    instrumentation/   the build, its variables and its probes
    snapshot.py        the launch's memory, from which it is run again and again
    arrays.py          the names of that memory
    native/            the probes' C++, the log, and the search for a byte's last store
    log.py             that log in Python
    block.py           call stacks and variables at any event
    history.py         `values` and `history`
    steps.py           the steps of the widget
    dataflow.py        the loads that a value came from
    origins.py         `why`
    nans.py            the first NaN or infinity, for `sanitize(nan=True)`
    births.py          the operation that gave such a value
    wording.py         values as text
"""
