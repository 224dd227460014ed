"""What front ends share: the terminal, RPC, ACP and the MCP server."""
