"""Items that are too long for one request, which the sub-agent does part by part."""
