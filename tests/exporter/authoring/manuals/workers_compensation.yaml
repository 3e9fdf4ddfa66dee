# The workers compensation manual in chapter 2 of Werner and Modlin, Basic Ratemaking (Casualty Actuarial Society, 2016).
name: workers_compensation

sets:
  attributes:
    premises: {label: Premises}
    classification: {label: Classification Peculiarities}
    medical_facilities: {label: Medical Facilities}
    safety_devices: {label: Safety Devices}
    employees: {label: "Employees — Selection, Training, Supervision"}
    management: {label: Management — Safety Organization}
  programs:
    drug_screening: {label: Pre-employment Drug Screening}
    employee_assistance: {label: Employee Assistance Program}
    return_to_work: {label: Return-to-Work Program}

inputs:
  classes:
    id: code
    min: 1
    fields:
      code: {type: integer, column: class}
      payroll: {type: number, min: 0}
  for attribute in attributes:
    <attribute>: number
  for program in programs:
    <program>: boolean

tables:
  class_rate:
    file: data/workers_compensation/2.23_class_rates.csv
    keys:
      code:
        column: Class
        unit: [-Clerical, -Food Service Employees, -Health Care Employees, -All Other Employees]
  allowed:
    file: data/workers_compensation/2.24_schedule_rating.csv
    keys:
      attribute: exact
      modification: {column: Range of Modification, match: range, bands: as_written}
    values:
      range: {column: Range of Modification, type: text}
  credit:
    file: data/workers_compensation/2.25_premium_credits.csv
    keys: [factor]

steps:
  each classes:
    class_premium: round(class_rate * payroll / 100, 2)
  manual_premium: sum(classes.class_premium)
  schedule: clip(sum(<attribute> for attribute in attributes), -0.25, 0.25) if manual_premium >= 1000 else 0
  credits: product(1 - credit("<program.label>") for program in programs if <program>)
  total: max(1500, round(manual_premium * (1 + schedule) * credits, 2) + 150)
  premium: round(total)

rules:
  for attribute in attributes:
    <attribute>_too_large:
      decline_if: not found(allowed("<attribute.label>", <attribute>))
      message: The modification for <attribute.label>, {<attribute>}, is outside its range.

outputs: [class_premium, manual_premium, total, premium]
