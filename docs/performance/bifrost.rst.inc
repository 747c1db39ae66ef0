Bifrost runs
------------

``python benchmarks/bifrost.py`` writes a file of the archive's full size, 504x504x496 and 504 MB, and reads it as three
components. Each job runs in a new process, after the file is dropped from the page cache. Memory is the growth of the
peak beyond imports.

==========================================  ================  =================================
Job                                         sunnf             astropy, with no checks or grid
==========================================  ================  =================================
Open the run and read one vector plane      8 ms, 8 MB        5 ms, 4 MB
Read the whole cube, 1.5 GB in gauss        1.1 s, 1,490 MB   4.8 s, 2,950 MB
==========================================  ================  =================================

The same command times the default synthetic run, 100 snapshots of 48x48x20: 6.6 s, on one core, once its kernel is
compiled.
