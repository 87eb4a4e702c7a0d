"""The tile scheduler: it cuts images into tasks and puts their results together."""
