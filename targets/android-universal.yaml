schema: 1
description: One AAR and one demo with the libraries of all the recipe's other Android targets
os: android
abi: universal
driver: universal
