"""All SQL, the migrations, and the files of the data directory."""
