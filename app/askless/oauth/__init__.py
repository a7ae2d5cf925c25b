"""The OAuth client, and the OpenID Connect code flow that single sign-on and EHR launch share."""
