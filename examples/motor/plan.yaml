name: motor
version: 2027.01
description: A made-up annual motor policy with liability and collision cover.
effective: {new_business: 2027-01-01, renewal: 2027-02-01}
term_start: start_date

sets:
  coverages: [liability, collision]

inputs:
  start_date: date
  postcode: {type: text, reference: 01292}
  payment: {type: text, values: [annual, monthly], default: annual, reference: annual}
  drivers:
    id: id
    min: 1
    fields:
      id: text
      birth_date: {type: date, min: 1900-01-01, reference: 1982-01-01}
      points: {type: integer, min: 0, reference: 0, description: Other points. Besides those for the violations listed}
      violations:
        optional: yes
        reference: none
        fields:
          kind: {type: text, values: [minor, major]}
          date: date
  vehicles:
    id: id
    min: 1
    fields:
      id: text
      driver: {id_of: drivers, optional: yes, description: Main driver. Without one it is assigned a driver}
      vehicle_group: {type: text, reference: C}
      fuel: {type: text, reference: Petrol}
      model_year: {type: integer, min: 1980, reference: 2021}
      value: {type: number, min: 0, reference: 18000}
      annual_mileage: {type: number, min: 500, max: 60000, reference: 10000}
      deductible: {type: integer, values: [250, 500, 1000], reference: 500}

tables:
  territory:
    file: tables/territory.csv
    keys: [postcode]
    values:
      region: {type: text}
      density: People per km²
      tax_rate:
  coverage_terms:
    file: tables/coverages.csv
    keys: [coverage]
  violation_points:
    keys:
      kind: exact
      occurrence: {across: yes, match: range, type: integer}
    rows:
      - [Kind, 1, 2, 3+]
      - [minor, 1, 2, 3]
      - [major, 4, 6, 8]
  points_factor:
    file: tables/points.csv
    keys:
      points: {match: range}
  deductible_factor:
    file: tables/deductible.csv
    keys:
      value: {column: Vehicle value, match: range, bands: up_to_next}
      deductible: across
  fee:
    keys: [payment]
    rows:
      - [Payment, Fee]
      - [annual, $15]
      - [monthly, $39.50]

models:
  each vehicles:
    frequency:
      file: models/frequency.json
      inputs:
        age: driver_age
        mileage: annual_mileage / 1000
        region: territory.region
        density: territory.density
        exposure: 1
    severity: models/severity.json

steps:
  each drivers:
    age: years(birth_date, start_date)
    driver_place: rank(-age)
    all_points: points + sum(v.charge for v in violations if v.is_recent)
    each violations:
      is_recent: add_months(date, 36) > start_date
      # The first, second or a further violation of its kind, counting from the latest.
      occurrence: count(v for v in violations if v.kind == kind and v.recency <= recency)
      recency: rank(date)
      charge: violation_points

  each vehicles:
    # Among the vehicles with no named driver, the most valuable takes the youngest, and so on down.
    vehicle_place: min(rank(value if missing(driver) else -1), count(drivers))
    driver_age: first(d for d in drivers if d.driver_place == vehicle_place).age if missing(driver) else driver.age
    vehicle_age: clip(year(start_date) - model_year, 0, 25)
    liability_factor: 1
    collision_factor: deductible_factor

  multi_car_factor: 0.9 if count(vehicles) > 1 else 1

  for coverage in coverages:
    <coverage>_points_factor: max(points_factor(d.all_points).<coverage> for d in drivers)
    each vehicles:
      <coverage>_cost: frequency * severity * coverage_terms("<coverage>").share_of_claims
      <coverage>_premium: >
        round(
          <coverage>_cost * <coverage>_factor * <coverage>_points_factor * multi_car_factor
          / coverage_terms("<coverage>").target_loss_ratio,
          2
        )

  net_premium: max(sum(sum(vehicles.<coverage>_premium) for coverage in coverages), 180)
  tax: round((net_premium + fee) * territory.tax_rate, 2)
  premium: net_premium + fee + tax

rules:
  each drivers:
    under_age:
      decline_if: age < 18
      message: Driver {id} is {age}, and every driver must be 18 or over.
  each vehicles:
    high_value:
      refer_if: value > 80000
      message: An underwriter must approve vehicle {id}, which is worth more than $80,000.

outputs:
  - for coverage in coverages: <coverage>_premium
  - net_premium
  - tax
  - premium

tests:
  two drivers and two cars:
    policy: policy.json
    expect:
      liability_premium: {V1: 252.39, V2: 178.14}
      collision_premium: {V1: 200.10, V2: 148.67}
      tax: 49.13
      premium: 867.93
  the minimum premium:
    policy: &careful
      start_date: 2027-03-01
      postcode: 09246
      drivers:
        - {id: D1, birth_date: 1975-06-30, points: 0}
      vehicles:
        - &runabout
          id: V1
          driver: D1
          vehicle_group: A
          fuel: Petrol
          model_year: 2009
          value: 2500
          annual_mileage: 2000
          deductible: 1000
    expect: {net_premium: 180.00, premium: 203.78}
  a costly car is referred:
    policy:
      <<: *careful
      vehicles:
        - {<<: *runabout, vehicle_group: E, model_year: 2027, value: 95000}
    status: referred
    reasons: [high_value]
    expect: {premium: 296.94}
  a driver of 17 is declined:
    policy:
      <<: *careful
      drivers:
        - {id: D1, birth_date: 2009-03-02, points: 0}
    status: declined
    reasons: [under_age]
  a policy needs a vehicle:
    policy: {<<: *careful, vehicles: []}
    status: invalid
    refused: vehicles
  a vehicle's driver must be on the policy:
    policy:
      <<: *careful
      vehicles:
        - {<<: *runabout, driver: D9}
    status: invalid
    refused: vehicles[0].driver
  an unknown postcode has no price:
    policy: {<<: *careful, postcode: 99999}
    status: invalid
    refused: postcode
