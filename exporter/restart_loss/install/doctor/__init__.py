"""`restart-loss doctor`: checks that write nothing, and give the fix for each fault."""
