"""The pages that tell a site's users what is published."""
