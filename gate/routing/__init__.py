"""What a message does. Pure: the caller gathers the scene, and carries out the actions."""
