# See docs/settings.md.
{}
