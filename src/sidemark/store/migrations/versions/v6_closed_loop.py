"""What a site teaches Sidemark, its orders, and the way of a decision to the archive."""

revision = "6"
down_revision = "5"


def upgrade() -> None:
    pass
