"""Answers to questions about the docket, as JSON. The API, the page and the webhook are made of these."""
