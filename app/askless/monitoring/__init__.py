"""How a screener performs on live sessions."""
