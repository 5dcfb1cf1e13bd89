"""What engines are given and what they return, and the fit of any one model."""
