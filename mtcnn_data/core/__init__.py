"""What every layer shares: errors, limits, geometry and console output."""
