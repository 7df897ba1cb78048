# An ordinary server on the MCP SDK. It knows nothing of restart-loss.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tools
spec:
  selector:
    matchLabels: {app: tools}
  template:
    metadata:
      labels: {app: tools}
    spec:
      containers:
        - name: server
          image: mcp-server
          command:
            - python
            - -c
            - |
              from mcp.server.mcpserver import MCPServer

              server = MCPServer("tools")

              @server.tool()
              def add(a: int, b: int) -> int:
                  return a + b

              server.run("streamable-http", host="0.0.0.0", port=8000)
          readinessProbe:
            tcpSocket: {port: 8000}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: tools
spec:
  selector: {app: tools}
  ports:
    - port: 8000
