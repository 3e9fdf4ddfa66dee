# The homeowners manual in chapter 2 of Werner and Modlin, Basic Ratemaking (Casualty Actuarial Society, 2016).
name: homeowners

inputs:
  amount_of_insurance: number
  territory: integer
  protection_class: {type: integer, min: 1, max: 10}
  construction: text
  tier: text
  deductible: integer
  new_home: boolean
  claims_free_5_years: boolean
  multi_policy: boolean
  jewelry_limit: integer
  liability_medical: text

tables:
  base_rate:
    file: data/homeowners/2.03_base_rate.csv
    values: [base_rate]
  amount_factor:
    file: data/homeowners/2.04_amount_of_insurance.csv
    keys:
      amount_of_insurance:
        column: AOI (in thousands)
        match: interpolate
        scale: 1000
        additional: {Additional $15K: 15000}
  territory_factor:
    file: data/homeowners/2.05_territory.csv
    keys: [territory]
  protection_factor:
    file: data/homeowners/2.06_protection_construction.csv
    keys:
      protection_class: range
      construction: across
  tier_factor:
    file: data/homeowners/2.07_tier.csv
    keys: [tier]
  deductible_factor:
    file: data/homeowners/2.08_deductible.csv
    keys: [deductible]
  credit:
    file: data/homeowners/2.09_credits.csv
    keys: [miscellaneous_credit]
  jewelry:
    file: data/homeowners/2.10_jewelry.csv
    keys:
      jewelry_limit: {column: Limit}
    replace: {Included: 0}
  liability:
    file: data/homeowners/2.11_liability_medical.csv
    keys:
      liability_medical: {column: Limit}
    replace: {Included: 0}
  policy_fee:
    file: data/homeowners/2.12_expense_fee.csv

steps:
  amount_relativity: amount_factor
  after_amount: round(base_rate * amount_relativity, 2)
  after_territory: round(after_amount * territory_factor, 2)
  after_protection: round(after_territory * protection_factor, 2)
  after_tier: round(after_protection * tier_factor, 2)
  after_deductible: round(after_tier * deductible_factor, 2)
  home_credit: >
    new_home * credit("New Home Discount") + claims_free_5_years * credit("5-Year Claims-Free Discount")
  after_home_credit: round(after_deductible * (1 - home_credit), 2)
  after_credits: round(after_home_credit * (1 - multi_policy * credit("Multi-Policy Discount")), 2)
  total: after_credits + jewelry + liability + policy_fee
  premium: round(total)

outputs: [amount_relativity, total, premium]
