"""A contract's sizes as serving tools spell them: one pure function for each tool."""
