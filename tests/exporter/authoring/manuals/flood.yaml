# Flood premiums from tables of FEMA's Risk Rating 2.0, as tabulated and applied in Md Adilur Rahim's batch_rr2.
name: flood

sets:
  coverages:
    building: {title: Building, letter: A}
    contents: {title: Contents, letter: C}
  perils:
    inland_flood: {curve: inland_flood}
    storm_surge: {curve: coastal}
    coastal_erosion: {curve: coastal}
  waters:
    fluvial: {quality: levee_quality(levee)}
    pluvial: {quality: 1}

inputs:
  state: text
  state_name: text
  county: text
  huc12: text
  type_of_use: text
  single_family: boolean
  condo_owner: boolean
  floors: text
  foundation: text
  foundation_design: text
  first_floor_height: number
  river_class_index: {type: number, min: 0}
  distance_to_river: {type: number, description: metres}
  distance_to_coast: {type: number, description: metres}
  drainage_area: {type: number, description: km²}
  for height in [elevation, river_elevation, structure_elevation]:
    <height>_metres: number
  for coverage in coverages:
    <coverage>_cost: {type: number, min: 1}
    <coverage>_limit: number
    <coverage>_deductible: number
  levees:
    optional: true
    fields: {levee_id: integer}
  communities:
    optional: true
    fields:
      crs_class: {type: integer, min: 1, max: 10}

tables:
  base:
    file: data/tables/BaseRates - NL.csv
    keys: &base_keys
      state: {column: Region, split: ","}
      single_family: {column: Single & 2-4 Family Home Indicator}
    values:
      region:
        column: Segment
        type: text
        replace: {1.0: Segment 1, 2.0: Segment 2, 3.0: Segment 3, 4.0: Segment 4, 5.0: Segment 5}
      for coverage in coverages:
        inland_flood_<coverage>:
        storm_surge_<coverage>: Storm Surge Non-Barrier Island <coverage>
        coastal_erosion_<coverage>:
  leveed_base:
    file: data/tables/BaseRates - L.csv
    keys: *base_keys
    values:
      - for coverage in coverages:
          - inland_flood_fluvial_<coverage>
          - inland_flood_pluvial_<coverage>
          - storm_surge_<coverage>
          - coastal_erosion_<coverage>

  territory:
    file: data/tables/Territory - Non-BI - NL.csv
    keys:
      huc12: {digits: 12}
  leveed_territory:
    file: data/tables/Territory - IFSS - L.csv
    keys:
      huc12: {digits: 12}
      levee_id: {column: Levee System ID}
  levee_quality:
    file: data/tables/Levee Quality-IF.csv
    keys:
      levee_id: {column: Levee System ID}
    values: [levee_quality_factor]
  surge_levee_quality:
    file: data/tables/Levee Quality-SS.csv
    keys:
      levee_id: {column: Levee System ID}

  river_distance:
    file: data/tables/DTR - NL.csv
    keys:
      region: &region {of: base.region}
      distance_to_river: &river_distance
        <<: &flat {match: interpolate, below: constant, above: constant}
        column: Distance to River (meters)
  leveed_river_distance:
    file: data/tables/DTR - L.csv
    keys: {distance_to_river: *river_distance}
  river_classes:
    keys:
      river_class_index: {low: From, match: range}
    values:
      river_class: {type: text}
    rows:
      - [From, River Class]
      - [0, Class A]
      - [1, Class B]
      - [2, Class C]
      - [3, Class D]
      - [4, Class E]
      - [5, Class F]
      - [6, Class G]
      - [7, Class H]
      - [8, Class I]
  river_height:
    file: data/tables/ElevRelRiver - NL - Seg 1-4.csv
    keys:
      region: &region_across {across: true, of: base.region, unit: Inland Flood}
      river_class: {of: river_classes}
      river_elevation: &river_elevation {<<: *flat, column: Elevation Relative to River (feet)}
  leveed_river_height:
    file: data/tables/ElevRelRiver - L.csv
    keys:
      river_class: {of: river_classes}
      river_elevation: *river_elevation
  drainage:
    file: data/tables/DrainageArea - NL.csv
    keys:
      region: *region_across
      drainage_area: &drainage_area {<<: *flat, column: Drainage Area (km2)}
  leveed_drainage:
    file: data/tables/DrainageArea - L.csv
    keys: {drainage_area: *drainage_area}
  structure_height:
    file: data/tables/StructRelElev - NL.csv
    keys:
      region: *region
      structure_elevation: &structure_elevation {<<: *flat, column: Structural Relative Elevation (feet)}
  leveed_structure_height:
    file: data/tables/StructRelElev - L.csv
    keys: {structure_elevation: *structure_elevation}
  ground_height:
    file: data/tables/Elevation - Non-BI - NL.csv
    keys:
      region: *region
      elevation: &elevation {<<: *flat, column: Elevation (feet)}
  leveed_ground_height:
    file: data/tables/Elevation - IFSS - L.csv
    keys:
      region: {of: leveed_region}
      elevation: *elevation
  surge_distance:
    file: data/tables/DTC - Non-BI - NL.csv
    keys:
      region: *region
      distance_to_coast: &coast {<<: *flat, column: Distance to Coast (meters)}
  leveed_surge_distance:
    file: data/tables/DTC - SS - L.csv
    keys:
      region: {of: leveed_region}
      distance_to_coast: *coast
  erosion_distance:
    file: data/tables/DTC - CE - NL.csv
    keys: {distance_to_coast: *coast}
  leveed_erosion_distance:
    file: data/tables/DTC - CE - L.csv
    keys: {distance_to_coast: *coast}

  use:
    file: data/tables/Type of Use.csv
    keys: [type_of_use]
  cap:
    file: data/tables/RCV Caps.csv
    keys: [type_of_use]
    refuse: $600,000 x units
  floors_factor:
    file: data/tables/Floors of Interest.csv
    keys:
      single_family: {column: Single & 2-4 Family Home Indicator}
      condo_owner: {column: Condo Unit Owner Indicator}
      floors: {column: Floors of Interest}
  foundation_factor:
    file: data/tables/Foundation Type.csv
    keys:
      foundation: {column: Foundation Type}
  first_floor_factor:
    file: data/tables/First Floor Height.csv
    keys:
      foundation_design: across
      first_floor_height: {<<: *flat, column: First Floor Height (feet)}
  concentration_territory:
    file: data/tables/Concentration Risk Mapping.csv
    keys:
      state_name: {column: State}
      county: exact
    values:
      code: {column: Concentration Risk Territory, type: text}
  concentration:
    file: data/tables/Concentration Risk.csv
    skip: Concentration risk territories which start...
    keys:
      code: {column: Concentration Risk Code, of: concentration_territory}
    values: [inland_flood, storm_surge]

  for coverage in coverages:
    <coverage>_value_factor:
      file: data/tables/<coverage.title> Value.csv
      keys:
        <coverage>_value: *flat
    <coverage>_limit_curve:
      file: data/tables/Deductible Limit ITV Cov <coverage.letter>.csv
      keys:
        ratio:
          <<: *flat
          column: Deductible & Limit to Coverage Value Ratio
          of: min(1, (<coverage>_deductible + <coverage>_limit) / <coverage>_value)
      values: &curves
        inland_flood:
        coastal: Storm Surge, Tsunami, Great Lakes, and Coastal Erosion
    <coverage>_deductible_curve:
      file: data/tables/Deductible ITV Cov <coverage.letter>.csv
      keys:
        ratio:
          <<: *flat
          column: Deductible to Coverage Value Ratio
          of: <coverage>_deductible / <coverage>_value
      values: *curves

steps:
  for height in [elevation, river_elevation, structure_elevation]:
    <height>: <height>_metres * 3.2808399

  each levees:
    rated: found(levee_quality) and found(leveed_territory)
  leveed: any(levees.rated)
  levee: highest(leveed_territory(levee_id=one.levee_id).inland_flood for one in levees if one.rated).levee_id
  leveed_region: ("LA" if state == "LA" else "Non-LA")

  in_surge_zone: distance_to_coast < 80467 and elevation < 40
  construction: floors_factor * foundation_factor * first_floor_factor
  crs_discount: 0.05 * (10 - (min(communities.crs_class) if count(communities) > 0 else 10))

  for coverage in coverages:
    <coverage>_value: min(<coverage>_cost, cap.<coverage>)
    <coverage>_inland_flood_site: >
      sum(
        leveed_base.inland_flood_<water>_<coverage> * leveed_river_distance.<water>
        * leveed_river_height.inland_flood_<water> * leveed_ground_height.inland_flood_<water>
        * leveed_structure_height.inland_flood_<water> * <water.quality>
        for water in waters
      ) * leveed_territory(levee_id=levee).inland_flood
      if leveed else
      base.inland_flood_<coverage> * river_distance * river_height * drainage * structure_height
      * territory.inland_flood
    <coverage>_storm_surge_site: >
      0 if not in_surge_zone else
      leveed_base.storm_surge_<coverage> * leveed_surge_distance * leveed_ground_height.storm_surge
      * leveed_territory(levee_id=levee).storm_surge
      if leveed else
      base.storm_surge_<coverage> * surge_distance.storm_surge * ground_height.storm_surge * territory.storm_surge
    for peril in [inland_flood, storm_surge]:
      <coverage>_<peril>_rate: >
        <coverage>_<peril>_site * use.<peril> * construction * <coverage>_value_factor * concentration.<peril>
    <coverage>_coastal_erosion_rate: >
      0 if distance_to_coast > 100 else
      leveed_base.coastal_erosion_<coverage> * leveed_erosion_distance if leveed else
      base.coastal_erosion_<coverage> * erosion_distance
    for peril in perils:
      <coverage>_<peril>_itv: max(0.001, <coverage>_limit_curve.<peril.curve> - <coverage>_deductible_curve.<peril.curve>)
      <coverage>_<peril>_insured: <coverage>_<peril>_rate * <coverage>_<peril>_itv
    <coverage>_insured: sum(<coverage>_<peril>_insured for peril in perils)
    <coverage>_mean_itv: sum(<coverage>_<peril>_insured * <coverage>_<peril>_itv for peril in perils) / <coverage>_insured
    <coverage>_rate: min(<coverage>_insured, 15 * <coverage>_mean_itv)
    <coverage>_premium: <coverage>_rate * <coverage>_value / 1000 + 192.99 / 2

  total: 1.019 * sum(<coverage>_premium for coverage in coverages)
  premium: round(total - crs_discount * (total - 192.99), 2)

outputs: [leveed, building_premium, contents_premium, premium]
