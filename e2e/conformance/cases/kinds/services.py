"""What the server makes of each row of testdata/services.yaml."""

from e2e.conformance import case
from e2e.conformance.cases.kinds import variations

case_row = case.table(variations.load("services"))(variations.run)
