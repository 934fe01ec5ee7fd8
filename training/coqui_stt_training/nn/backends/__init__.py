"""Each back end runs the same networks to another end."""
