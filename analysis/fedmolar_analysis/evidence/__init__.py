"""What can be known about some models on some cases, from single cases or from what sites agreed to send."""
