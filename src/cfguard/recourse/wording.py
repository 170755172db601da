from cfguard.features.wording import describe_change, describe_value  # noqa: F401
