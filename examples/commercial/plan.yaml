name: commercial
version: 2027.01
description: A made-up property policy for a business with buildings at several sites.

sets:
  perils:
    fire: {optional: no}
    wind: {optional: no}
    flood: {optional: yes}

inputs:
  for peril in perils if peril.optional:
    covers_<peril>: {type: boolean, default: no, reference: no}
  sites:
    id: id
    min: 1
    fields:
      id: text
      zone: {type: text, values: [Inland, Coastal], reference: Inland}
      buildings:
        id: id
        min: 1
        fields:
          id: text
          construction: {type: text, values: [Frame, Masonry], reference: Masonry}
          value: {type: integer, min: 1000, description: Rebuilding cost}
          protections:
            optional: yes
            reference: none
            id: kind
            fields:
              kind: {type: text, values: [Sprinklers, Alarm]}

tables:
  rate:
    keys: [zone, construction]
    rows:
      - [Zone, Construction, Fire, Wind, Flood]
      - [Inland, Frame, 0.30%, 0.05%, 0.04%]
      - [Inland, Masonry, 0.15%, 0.03%, 0.04%]
      - [Coastal, Frame, 0.30%, 0.25%, 0.20%]
      - [Coastal, Masonry, 0.15%, 0.15%, 0.20%]
  credit:
    keys: [kind]
    rows:
      - [Kind, Credit]
      - [Sprinklers, 20%]
      - [Alarm, 5%]

steps:
  each sites:
    each buildings:
      full_rate: >
        sum(rate.<peril> for peril in perils if not peril.optional)
        + sum(rate.<peril> for peril in perils if peril.optional and covers_<peril>)
      protection_factor: product(1 - credit(p.kind) for p in protections)
      # Every building of a site but the most valuable earns 10% off.
      building_premium: round(value * full_rate * protection_factor * (1 if rank(value) == 1 else 0.9), 2)
    site_premium: sum(buildings.building_premium)
    site_fee: allocate(100.00, site_premium)
  premium: sum(sites.site_premium) + sum(sites.site_fee)

rules:
  each buildings:
    large_building:
      refer_if: value > 5000000
      message: An underwriter must approve building {id} at site {sites.id}.

outputs: [building_premium, site_fee, premium]

tests:
  two sites and three buildings:
    policy:
      covers_flood: yes
      sites:
        - id: Works
          zone: Inland
          buildings:
            - {id: Store, construction: Frame, value: 200000}
            - {id: Hall, construction: Masonry, value: 1000000, protections: [{kind: Sprinklers}, {kind: Alarm}]}
        - &quay
          id: Quay
          zone: Coastal
          buildings:
            - {id: Shed, construction: Frame, value: 100000}
    expect:
      building_premium: {Works: {Store: 702.00, Hall: 1672.00}, Quay: {Shed: 750.00}}
      site_fee: {Works: 75.99, Quay: 24.01}
      premium: 3224.00
  a large building is referred:
    policy:
      sites:
        - {<<: *quay, buildings: [{id: Dock, construction: Masonry, value: 6000000}]}
    status: referred
    reasons: [large_building]
    expect: {premium: 18100.00}
  a site needs a building:
    policy:
      sites:
        - {<<: *quay, buildings: []}
    status: invalid
    refused: sites[0].buildings
