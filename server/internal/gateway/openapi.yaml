# What /openapi.json says besides the routes and the comments in the protos.
openapiOptions:
  file:
    # The merged description takes these from its first file.
    - file: active/v1/audit.proto
      option:
        info:
          title: orderd
          version: v1
          description: >-
            Every RPC of orderd as HTTP and JSON. In a path, an order's number or id is percent-encoded.
            A stream is one JSON object a line.
        securityDefinitions:
          security:
            token:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: '"Bearer TOKEN", if the server has tokens.'
        security:
          - securityRequirement:
              token: {}
  method:
    - method: orders.v1.OrderService.Order
      option:
        responses:
          "200":
            description: The order is stored.
            headers:
              Ticket-Id:
                type: string
                description: The ticket of the order.
