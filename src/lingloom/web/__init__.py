"""The server: the chat, the console and the HTTP APIs."""
