"""Newton's method: its Hessians, steps, line search and stopping rules."""
