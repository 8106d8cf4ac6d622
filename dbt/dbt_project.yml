name: late_orders
profile: late_orders

flags:
  send_anonymous_usage_stats: false

vars:
  # Rules are mined on the orders before this day, and checked on the rest.
  cutoff: "2025-07-01"
  # Customers are scored on the purchases that they made before this day.
  scored_on: "2025-12-01"
  # With true, the made-up orders change their pattern at the cutoff, and a rule breaks.
  carrier_improves: false

models:
  late_orders:
    +materialized: table
