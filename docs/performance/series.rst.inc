Time series
-----------

``OMP_NUM_THREADS=1 python benchmarks/series.py`` runs the three records of ``sharp-6060``, rebinned by 2, in a box 60 Mm
high, and compares the two warm frames with cold fits of the same records. Times are CPU seconds on one thread for a whole
frame, from reading to saving, in one run with one seed.

=====================  ==============================  ==============================
Warm / cold            00:12 TAI                       00:24 TAI
=====================  ==============================  ==============================
Time                   5.5 s / 33.3 s = 0.17           5.8 s / 35.2 s = 0.17
Energy                 1.000                           0.999
Free energy            0.97                            0.97
Helicity               0.99                            0.98
:math:`\theta_J`       4.21 / 4.21 degrees             4.36 / 4.29 degrees
Boundary misfit        0.228 / 0.226                   0.232 / 0.230
Bz misfit              0.063 / 0.063                   0.063 / 0.067
=====================  ==============================  ==============================

No longer real series has been measured, so it is not known how often the Sun's evolution calls for a new cold frame.
