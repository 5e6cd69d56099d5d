from provisioner.aws.account import Account

account_prices = Account.prices
