"""The version of the ledger's tables, and the table that holds it."""

VERSION = "1"
VERSION_TABLE = "restart_loss_version"
