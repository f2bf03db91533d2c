"""What every model shares: weight files, devices and plots."""
