"""Finding neighbours. Each search only proposes candidates; `exact` measures and orders them."""
