"""Getting a request to the people who may answer it: copies, absences and lists of what waits."""
