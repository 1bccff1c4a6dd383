"""What each command does from start to end: it uses the engine, and then scores and reports."""
