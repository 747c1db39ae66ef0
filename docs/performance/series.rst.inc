Time series
-----------

``OMP_NUM_THREADS=1 python benchmarks/series.py`` runs the three records of ``sharp-6060``, rebinned by 2, in a box 60 Mm
high, and compares the two warm frames with cold fits of the same records. Times are CPU seconds on one thread for a whole
frame, from reading to saving, in one run with one seed.

=====================  ==============================  ==============================
Warm / cold            00:12 TAI                       00:24 TAI
=====================  ==============================  ==============================
Time                   6.1 s / 31.7 s = 0.19           5.1 s / 34.4 s = 0.15
Energy                 0.995                           0.994
Free energy            0.93                            0.92
Helicity               0.98                            0.97
:math:`\theta_J`       4.32 / 4.21 degrees             4.42 / 4.29 degrees
Boundary misfit        0.229 / 0.226                   0.233 / 0.230
Bz misfit              0.062 / 0.063                   0.063 / 0.067
=====================  ==============================  ==============================

No longer real series has been measured, so it is not known how often the Sun's evolution calls for a new cold frame.
