"""Between a call that the model proposes and its result: the verdict, approval, and the output."""
