"""Never edit a released migration: add the next one."""
