from restart_loss.config.section import Section


class WebhookSettings(Section): ...
