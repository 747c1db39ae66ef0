Raw data
--------

``pytest tests/readers/test_ccd.py`` projects ``sharp-377`` onto the CCD of ``hmi-los`` as angles and reads it
back. Where the field exceeds 300 G, the vectors return to 0.53%. The line-of-sight field that the angles imply has a
correlation of 0.994 with the record's own ``magnetogram`` segment, whose values are 0.78 times as large. With the azimuth
made ambiguous, the choice nearer the potential field is HMI's in 94.7% of the pixels above 300 G of transverse field.
