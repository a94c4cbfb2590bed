# Compiled as it is: this module runs in every epoch, and an epoch on a small table takes microseconds.
