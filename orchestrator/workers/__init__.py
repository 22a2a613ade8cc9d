"""Who answers for an item. A worker only proposes, and touches no file."""
