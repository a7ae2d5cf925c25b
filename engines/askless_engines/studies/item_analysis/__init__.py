"""The `item_analysis` study: item fit, local dependence and differential item functioning."""
